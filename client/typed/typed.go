// Package typed sends Go values as MessagePack, and decodes what other members send without trusting it.
// It deals in [codec.Message] and bytes, so it serves a client and a relay's hooks alike.
//
// On a channel of one type, a message is the value alone. On a channel of several, it is an array of two:
// the type's tag, a string, and the value. A struct is a map, whose keys are set with `msgpack:"name"` and
// whose unknown keys are ignored. Use float64 for fractions that JavaScript sends: a float32 field refuses them.
//
// Decoding has the bounds of [codec.Unmarshal]. Well-formed bytes can still hold NaN, a missing field, or an
// integer that wraps around in a narrow one. So if a type has a method Validate() error, it is called on
// every value that is decoded or sent.
package typed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/tickrelay/tickrelay/codec"
)

// ErrUnknownTag is the error for a type that the channel does not list, as a newer build of a game may send.
var ErrUnknownTag = errors.New("unknown type tag")

// Encode returns the bytes of a lone value, such as a state value.
func Encode[T any](value T) ([]byte, error) {
	if v := reflect.ValueOf(value); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("cannot send nil")
	}
	if err := validate(&value); err != nil {
		return nil, err
	}
	data, err := codec.Marshal(value)
	if err == nil && len(data) == 1 && data[0] == msgpcode.FixedMapLow && hidesAllFields(reflect.TypeOf(value)) {
		return nil, fmt.Errorf("%T has no exported field, so nothing of it would be sent", value)
	}
	return data, err
}

func hidesAllFields(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t.NumField() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

// Decode reads a lone value, which keeps no reference to data. It never returns a nil pointer without an error.
func Decode[T any](data []byte) (T, error) {
	var value, zero T
	if kind := reflect.TypeFor[T]().Kind(); kind != reflect.Slice && kind != reflect.Map && len(data) > 0 && data[0] == msgpcode.Nil {
		return zero, fmt.Errorf("got nil for a %v", reflect.TypeFor[T]())
	}
	if err := codec.Unmarshal(data, &value); err != nil {
		return zero, err
	}
	if err := validate(&value); err != nil {
		return zero, err
	}
	return value, nil
}

func validate[T any](value *T) error {
	for _, receiver := range [...]any{value, *value} {
		if v, ok := receiver.(interface{ Validate() error }); ok {
			return v.Validate()
		}
	}
	return nil
}

// Variant is one of the types on a channel of several.
type Variant struct {
	tag    string
	goType reflect.Type
	encode func(value any) ([]byte, error)
	decode func(data []byte) (any, error)
}

// Tag names the type T on the wire. The tag travels in each message, so keep it short.
func Tag[T any](tag string) Variant {
	return Variant{
		tag: tag, goType: reflect.TypeFor[T](),
		encode: func(value any) ([]byte, error) { return Encode(value.(T)) },
		decode: func(data []byte) (any, error) { return Decode[T](data) },
	}
}

// Channel is a channel whose messages are values of type T. It is safe for concurrent use.
type Channel[T any] struct {
	number uint8
	mode   codec.Mode
	byTag  map[string]Variant
	byType map[reflect.Type]Variant
}

// NewChannel describes a channel. With variants it carries several types, and T is an interface that they
// all implement, such as any. It panics if one does not, or if a tag or a type is listed twice.
func NewChannel[T any](number uint8, mode codec.Mode, variants ...Variant) *Channel[T] {
	c := &Channel[T]{number, mode, map[string]Variant{}, map[reflect.Type]Variant{}}
	for _, v := range variants {
		if t := reflect.TypeFor[T](); t.Kind() != reflect.Interface || v.goType.Kind() == reflect.Interface || !v.goType.Implements(t) {
			panic(fmt.Sprintf("typed: %v is not a concrete type that implements %v", v.goType, t))
		}
		if c.byTag[v.tag].goType != nil || c.byType[v.goType].goType != nil {
			panic(fmt.Sprintf("typed: the tag %q or the type %v is listed twice", v.tag, v.goType))
		}
		c.byTag[v.tag], c.byType[v.goType] = v, v
	}
	return c
}

// Number returns the channel's number, to compare with that of an event or a message.
func (c *Channel[T]) Number() uint8 { return c.number }

// Message returns the value as a message on the channel. Set its target or its urgency before sending it.
func (c *Channel[T]) Message(value T) (codec.Message, error) {
	data, err := c.encode(value)
	return codec.Message{Data: data, Mode: c.mode, Channel: c.number}, err
}

// Send sends the value to the other members, through a client's TrySend or a relay room's Send.
func (c *Channel[T]) Send(send func(codec.Message) error, value T) error {
	message, err := c.Message(value)
	if err != nil {
		return err
	}
	return send(message)
}

func (c *Channel[T]) encode(value T) ([]byte, error) {
	if len(c.byType) == 0 {
		return Encode(value)
	}
	variant, ok := c.byType[reflect.TypeOf(value)]
	if !ok {
		return nil, fmt.Errorf("%w: channel %d has none for %T", ErrUnknownTag, c.number, value)
	}
	data, err := variant.encode(value)
	if err != nil {
		return nil, err
	}
	return codec.Marshal([]any{variant.tag, msgpack.RawMessage(data)})
}

// Decode reads the data of a message on the channel. The value keeps no reference to data.
func (c *Channel[T]) Decode(data []byte) (value T, err error) {
	if len(c.byTag) == 0 {
		return Decode[T](data)
	}
	// Every encoder writes an array of two in its one-byte form.
	if len(data) == 0 || data[0] != msgpcode.FixedArrayLow|2 {
		return value, errors.New("not an array of a tag and a value")
	}
	var pair [2]msgpack.RawMessage
	if err := codec.Unmarshal(data, &pair); err != nil {
		return value, err
	}
	tag, err := Decode[string](pair[0])
	if err != nil {
		return value, fmt.Errorf("type tag: %w", err)
	}
	variant, ok := c.byTag[tag]
	if !ok {
		return value, fmt.Errorf("%w %.32q", ErrUnknownTag, tag)
	}
	decoded, err := variant.decode(data[1+len(pair[0]):])
	if err != nil {
		return value, err
	}
	return decoded.(T), nil
}
