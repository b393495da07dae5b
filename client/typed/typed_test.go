package typed_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
)

func TestWireForm(t *testing.T) {
	lone, err := typed.NewChannel[Chat](7, codec.Reliable).Message(Chat{"hi"})
	if err != nil || string(lone.Data) != "\x81\xa4text\xa2hi" || lone.Channel != 7 || lone.Mode != codec.Reliable {
		t.Errorf("a lone value: got %+v, %v", lone, err)
	}
	tagged, err := actions.Message(Chat{"hi"})
	if err != nil || string(tagged.Data) != "\x92\xa4chat\x81\xa4text\xa2hi" {
		t.Errorf("a tagged value: got %q, %v", tagged.Data, err)
	}
	// As JavaScript writes it: a whole number as an integer, and a key from a newer build.
	if got, err := actions.Decode([]byte("\x92\xa4shot\x82\xa5angle\x5a\xa3new\xc3")); got != (Shot{90}) {
		t.Errorf("got %v, %v", got, err)
	}
}

var refused = map[string]string{
	"empty":          "",
	"a lone value":   "\x81\xa4text\xa2hi",
	"three elements": "\x93\xa4chat\x80\x80",
	"no value":       "\x92\xa4chat",
	"nil value":      "\x92\xa4chat\xc0",
	"nil tag":        "\x92\xc0\x80",
	"number as tag":  "\x92\x01\x80",
	"wrong type":     "\x92\xa4chat\x81\xa4text\x01",
	"trailing bytes": "\x92\xa4chat\x80\x00",
	"4 GiB string":   "\x92\xa4chat\x81\xa4text\xdb\xff\xff\xff\xff",
	"deep nesting":   "\x92\xa4chat\x81\xa1x" + strings.Repeat("\x91", 100) + "\x00",
	"NaN":            "\x92\xa4shot\x81\xa5angle\xca\x7f\xc0\x00\x00",
}

func TestBadBytesAreRefused(t *testing.T) {
	for name, data := range refused {
		if got, err := actions.Decode([]byte(data)); err == nil || got != nil {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	if _, err := actions.Decode([]byte("\x92\xa4jump\x80")); !errors.Is(err, typed.ErrUnknownTag) {
		t.Errorf("an unknown tag: got %v", err)
	}
	for _, data := range []string{"\xc0", "\x81\xa5angle\xff"} {
		if got, err := typed.Decode[*Shot]([]byte(data)); err == nil {
			t.Errorf("%q into a pointer: got %v", data, got)
		}
	}
}

func TestBadValuesAreNotSent(t *testing.T) {
	for _, value := range []any{nil, 5, &Chat{}, Shot{math.NaN()}} {
		if actions.Send(func(codec.Message) error { return nil }, value) == nil {
			t.Errorf("%#v was sent", value)
		}
	}
	if _, err := typed.Encode[*Shot](nil); err == nil {
		t.Error("a nil pointer was encoded")
	}
	if _, err := typed.Encode(struct{ x, y int }{1, 2}); err == nil {
		t.Error("a struct without an exported field was encoded")
	}
	if _, err := typed.Encode(struct{}{}); err != nil {
		t.Error("an empty struct is a signal, but:", err)
	}
}

func TestAnEmptySliceTravels(t *testing.T) {
	lists := typed.NewChannel[any](0, codec.Ordered, typed.Tag[[]int]("list"))
	message, _ := lists.Message([]int(nil))
	if got, err := lists.Decode(message.Data); err != nil || len(got.([]int)) != 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAWrongDeclarationPanics(t *testing.T) {
	for name, declare := range map[string]func(){
		"tag twice":       func() { typed.NewChannel[any](0, 0, typed.Tag[Chat]("a"), typed.Tag[Shot]("a")) },
		"type twice":      func() { typed.NewChannel[any](0, 0, typed.Tag[Chat]("a"), typed.Tag[Chat]("b")) },
		"not implemented": func() { typed.NewChannel[fmt.Stringer](0, 0, typed.Tag[Chat]("a")) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			declare()
		})
	}
}

func FuzzDecode(f *testing.F) {
	type mixed struct {
		When  time.Time
		Extra any
		Shots map[string][]*Shot
	}
	channel := typed.NewChannel[any](0, codec.Ordered, typed.Tag[Chat]("chat"), typed.Tag[*Shot]("shot"), typed.Tag[mixed]("mixed"))
	for _, data := range refused {
		f.Add([]byte(data))
	}
	for _, value := range []any{Chat{"hi"}, &Shot{1}, mixed{time.Unix(1, 0), []any{1, "a"}, map[string][]*Shot{"a": {{2}, nil}}}} {
		message, err := channel.Message(value)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(message.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := channel.Decode(data)
		if (value == nil) == (err == nil) {
			t.Fatalf("got %v, %v", value, err)
		}
		if err != nil {
			return
		}
		if _, err := channel.Message(value); err != nil {
			t.Fatalf("%#v was accepted, but cannot be sent: %v", value, err)
		}
	})
}
