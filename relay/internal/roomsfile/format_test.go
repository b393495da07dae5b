package roomsfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"
	"time"
)

func sample() *Contents {
	return &Contents{Saved: time.Unix(1_800_000_000, 5), Key: bytes.Repeat([]byte{7}, keySize), Snapshots: [][]byte{[]byte("one"), {}, []byte("three")}}
}

func encoded(t testing.TB, c *Contents) []byte {
	var file bytes.Buffer
	if err := c.encode(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func decodeBytes(file []byte) (*Contents, error) {
	return decode(bytes.NewReader(file), int64(len(file)))
}

// sealed gives a changed file the right size and checksum.
func sealed(file []byte) []byte {
	if len(file) < headerSize+checksumSize {
		return file
	}
	body := slices.Clone(file[:len(file)-checksumSize])
	binary.LittleEndian.PutUint64(body[versionEnd:], uint64(len(file)))
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, castagnoli))
}

func wantContents(t *testing.T, got, want *Contents) {
	t.Helper()
	if got == nil || !got.Saved.Equal(want.Saved) || !bytes.Equal(got.Key, want.Key) || !slices.EqualFunc(got.Snapshots, want.Snapshots, bytes.Equal) {
		t.Fatalf("got %.60v, want %.60v", got, want)
	}
}

func TestContentsComeBack(t *testing.T) {
	large := &Contents{Saved: time.Unix(-1, 0), Snapshots: [][]byte{bytes.Repeat([]byte("abc"), bufferSize), {1}}}
	for _, want := range []*Contents{sample(), large, {Saved: time.Unix(0, 0)}} {
		file := encoded(t, want)
		got, err := decodeBytes(file)
		if err != nil || want.Size() != int64(len(file)) {
			t.Fatalf("%d bytes, said to be %d: %v", len(file), want.Size(), err)
		}
		wantContents(t, got, want)
	}
}

func TestEveryCutAndEveryChangedBitIsNoticed(t *testing.T) {
	file := encoded(t, sample())
	for size := range file {
		if _, err := decodeBytes(file[:size]); !errors.Is(err, ErrCutShort) {
			t.Errorf("%d of %d bytes: %v", size, len(file), err)
		}
	}
	for bit := range 8 * len(file) {
		changed, at := slices.Clone(file), bit/8
		changed[at] ^= 1 << (bit % 8)
		_, err := decodeBytes(changed)
		if inVersionOrSize := at >= len(magic) && at < sizeEnd; err == nil || !inVersionOrSize && !errors.Is(err, ErrCorrupt) {
			t.Errorf("bit %d: %v", bit, err)
		}
	}
	if _, err := decodeBytes(append(file, 0)); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a byte more: %v", err)
	}
}

func TestNewerVersionIsKnownByItsFirstBytes(t *testing.T) {
	if _, err := decodeBytes([]byte(magic + "\x02\x00\x00\x00")); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

func TestKeyOfAnotherSizeIsRefused(t *testing.T) {
	if _, err := decodeBytes(encoded(t, &Contents{Key: []byte("short")})); !errors.Is(err, ErrCorrupt) {
		t.Error(err)
	}
}

func TestNothingIsWrittenThatCouldNotBeRead(t *testing.T) {
	const part = 1 << 20
	var file bytes.Buffer
	tooLarge := Contents{Snapshots: slices.Repeat([][]byte{make([]byte, part)}, maxSize/part+1)}
	if err := tooLarge.encode(&file); err == nil || file.Len() > 0 {
		t.Errorf("wrote %d bytes: %v", file.Len(), err)
	}
}

func TestAge(t *testing.T) {
	const life = 30 * time.Second
	c := sample()
	for passed, want := range map[time.Duration]time.Duration{0: 0, time.Second: time.Second, life: life, -time.Second: 0, -life: 0} {
		if got, err := c.Age(c.Saved.Add(passed), life); got != want || err != nil {
			t.Errorf("after %v: %v, %v", passed, got, err)
		}
	}
	for _, now := range []time.Time{c.Saved.Add(life + 1), c.Saved.Add(-life - 1), {}, c.Saved.AddDate(1000, 0, 0)} {
		if _, err := c.Age(now, life); !errors.Is(err, ErrExpired) {
			t.Errorf("at %v: %v", now, err)
		}
	}
}

// FuzzDecode also mends each input's checksum, which random bytes never pass.
func FuzzDecode(f *testing.F) {
	f.Add(encoded(f, sample()))
	f.Add(encoded(f, &Contents{Saved: time.Unix(0, 0)}))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, sealed(input)} {
			contents, err := decodeBytes(file)
			if err == nil && !bytes.Equal(encoded(t, contents), file) {
				t.Errorf("%x is not what its contents encode to", file)
			}
			if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrCutShort) && !errors.Is(err, ErrNewer) {
				t.Errorf("%x: %v names no cause", file, err)
			}
		}
	})
}
