package loadtest

// WithOrdinarySockets makes the bots run as they do on systems other than Linux.
func WithOrdinarySockets(config Config) Config {
	config.ordinarySockets = true
	return config
}
