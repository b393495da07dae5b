package relay

import (
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/roomsfile"
)

// store is a relay's rooms file, with what saving and restoring share.
type store struct {
	file      *roomsfile.File
	key       []byte // the relay's private key if the config gave none, since it must then go in the file
	wallClock func() time.Time
	log       zerolog.Logger
	counters  *meter.Counters
}

func openStore(config *Config, counters *meter.Counters) (*store, error) {
	file, err := roomsfile.Open(config.RoomsFile)
	if err != nil {
		return nil, fmt.Errorf("rooms file %s: %w", config.RoomsFile, err)
	}
	log := config.log().With().Str("file", config.RoomsFile).Logger()
	return &store{file: file, wallClock: time.Now, log: log, counters: counters}, nil
}

// fault counts an error, and begins its line in the log.
func (s *store) fault(err error) *zerolog.Event {
	s.counters.RoomsFileErrors.Add(1)
	return s.log.Error().Err(err)
}

// reject keeps aside a file that cannot be used.
func (s *store) reject(why error) {
	keptAs, err := s.file.SetAside()
	s.fault(why).Str("kept_as", keptAs).AnErr("not_kept", err).Msg("starting without the saved rooms")
}

// keepAside does so for a part of a file that has been used.
func (s *store) keepAside(part *roomsfile.Contents) {
	keptAs, err := s.file.WriteAside(part)
	s.log.Warn().Int("rooms", len(part.Snapshots)).Str("kept_as", keptAs).AnErr("not_kept", err).Msg("starting without some of the saved rooms")
}
