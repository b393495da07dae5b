package flagvalue

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// SplitListenAddress takes apart an address to bind. Its error reads on from the name of a flag.
func SplitListenAddress(address string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || strings.ContainsAny(host, " /") {
		return "", "", fmt.Errorf("must be HOST:PORT or :PORT with a port from 0 to 65535, not %q", address)
	}
	return host, port, nil
}
