package roomsfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// The layout of version 1, in little-endian. The magic and the version stand first in every version.
//
//	magic, version u32, size of the file u64, time of saving in Unix nanoseconds i64
//	the key, as a record: empty, or 32 bytes
//	each snapshot, as a record
//	CRC-32C of all that u32
//
// A record is its length u32, and then its bytes.
const (
	magic        = "tickrelay-rooms\n"
	version      = 1
	versionEnd   = len(magic) + 4
	sizeEnd      = versionEnd + 8
	headerSize   = sizeEnd + 8
	lengthSize   = 4
	checksumSize = 4
	keySize      = 32

	// maxSize bounds the memory that a start takes for the file. It is four times the default of MaxBuffered.
	maxSize = 1<<31 - 1
	// maxRooms is twice what a relay creates, since rooms that it has restored may come on top.
	maxRooms   = 1 << 21
	bufferSize = 256 << 10
)

// Why a file is not used.
var (
	ErrCutShort = errors.New("the file is cut short")
	ErrCorrupt  = errors.New("the file is corrupt")
	ErrNewer    = errors.New("the file is from a newer version of tickrelay")
	ErrExpired  = errors.New("the file has expired")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Contents are what a file holds.
type Contents struct {
	Saved     time.Time
	Key       []byte // the relay's private key, if it has no other place; else empty
	Snapshots [][]byte
}

// Age returns how long ago the contents were saved, or [ErrExpired] if that is over their life. A clock that has stepped
// back by less than that gives 0. One that is further behind hides the age, which may then be any.
func (c *Contents) Age(now time.Time, life time.Duration) (time.Duration, error) {
	switch age := now.Sub(c.Saved); {
	case age > life:
		return 0, fmt.Errorf("%w: it was saved %v ago, and seats are kept for %v", ErrExpired, age.Round(time.Millisecond), life)
	case age < -life:
		return 0, fmt.Errorf("%w: it was saved at %s, which this clock has not reached", ErrExpired, c.Saved.UTC().Format(time.RFC3339))
	default:
		return max(age, 0), nil
	}
}

// Size returns that of the file, in bytes.
func (c *Contents) Size() int64 {
	size := int64(headerSize + lengthSize + len(c.Key) + checksumSize)
	for _, snapshot := range c.Snapshots {
		size += lengthSize + int64(len(snapshot))
	}
	return size
}

func (c *Contents) encode(to io.Writer) error {
	size := c.Size()
	if size > maxSize || len(c.Snapshots) > maxRooms {
		return fmt.Errorf("%d rooms take %d bytes, and a file holds at most %d rooms and %d bytes", len(c.Snapshots), size, maxRooms, maxSize)
	}
	header := binary.LittleEndian.AppendUint32([]byte(magic), version)
	header = binary.LittleEndian.AppendUint64(header, uint64(size))
	header = binary.LittleEndian.AppendUint64(header, uint64(c.Saved.UnixNano()))

	sum := crc32.New(castagnoli)
	out := bufio.NewWriterSize(io.MultiWriter(to, sum), bufferSize)
	_, _ = out.Write(header) // Flush reports the first error
	for _, record := range append([][]byte{c.Key}, c.Snapshots...) {
		_, _ = out.Write(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), uint32(len(record))))
		_, _ = out.Write(record)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return binary.Write(to, binary.LittleEndian, sum.Sum32())
}

// decode reads a file of that size. Each snapshot has memory of its own.
func decode(from io.Reader, size int64) (*Contents, error) {
	sum := crc32.New(castagnoli)
	buffered := bufio.NewReaderSize(from, int(min(size, bufferSize)))
	summed := io.TeeReader(buffered, sum)
	saved, err := readHeader(summed, size)
	if err != nil {
		return nil, err
	}
	records, err := readRecords(&io.LimitedReader{R: summed, N: size - int64(headerSize+checksumSize)})
	if err != nil {
		return nil, err
	}
	var stated uint32
	if err := binary.Read(buffered, binary.LittleEndian, &stated); err != nil {
		return nil, err
	}
	if stated != sum.Sum32() {
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrCorrupt)
	}
	key := records[0]
	if len(key) != 0 && len(key) != keySize {
		return nil, fmt.Errorf("%w: its key has %d bytes", ErrCorrupt, len(key))
	}
	return &Contents{Saved: saved, Key: key, Snapshots: records[1:]}, nil
}

func readHeader(from io.Reader, size int64) (saved time.Time, err error) {
	header := make([]byte, min(size, int64(headerSize)))
	if _, err := io.ReadFull(from, header); err != nil {
		return saved, err
	}
	if begun := min(len(header), len(magic)); string(header[:begun]) != magic[:begun] {
		return saved, fmt.Errorf("%w: it does not begin like a rooms file", ErrCorrupt)
	}
	if len(header) >= versionEnd {
		switch got := binary.LittleEndian.Uint32(header[len(magic):]); {
		case got > version:
			return saved, fmt.Errorf("%w: its format is %d, and this relay reads up to %d", ErrNewer, got, version)
		case got == 0:
			return saved, fmt.Errorf("%w: its format is 0", ErrCorrupt)
		}
	}
	if len(header) < headerSize {
		return saved, fmt.Errorf("%w: it has only %d bytes", ErrCutShort, size)
	}
	switch stated := binary.LittleEndian.Uint64(header[versionEnd:]); {
	case stated > maxSize || stated < uint64(size) || stated < uint64(new(Contents).Size()):
		return saved, fmt.Errorf("%w: it has %d bytes, and its header says %d", ErrCorrupt, size, stated)
	case stated > uint64(size):
		return saved, fmt.Errorf("%w: it has %d of %d bytes", ErrCutShort, size, stated)
	}
	return time.Unix(0, int64(binary.LittleEndian.Uint64(header[sizeEnd:]))), nil
}

func readRecords(from *io.LimitedReader) (records [][]byte, err error) {
	for from.N > 0 {
		if from.N < lengthSize || len(records) > maxRooms {
			return nil, fmt.Errorf("%w: it does not end after %d records", ErrCorrupt, len(records))
		}
		var length uint32
		if err := binary.Read(from, binary.LittleEndian, &length); err != nil {
			return nil, err
		}
		if int64(length) > from.N {
			return nil, fmt.Errorf("%w: record %d runs past its end", ErrCorrupt, len(records))
		}
		record := make([]byte, length)
		if _, err := io.ReadFull(from, record); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}
