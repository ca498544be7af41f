package queue

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

// decodeReply fills a value from a script's reply, and fails if their types differ.
//
// Redis gives only numbers, texts, lists and nil. A map or a struct is therefore a
// list of names and values in turn, where a struct's `reply` tags give the names.
// A number may come as text, a bool is 0 or 1, and a time is in milliseconds, with
// 0 for none. Only a pointer may be nil. A replyDecoder reads itself.
func decodeReply(part, into any) error { return decodeValue(part, reflect.ValueOf(into).Elem()) }

type replyDecoder interface{ decodeReply(part any) error }

func decodeValue(part any, value reflect.Value) error {
	switch into := value.Addr().Interface().(type) {
	case replyDecoder:
		return into.decodeReply(part)
	case *time.Time:
		ms, err := decodeInt(part)
		*into = fromMillis(ms)
		return err
	}
	switch value.Kind() {
	case reflect.String:
		text, err := expect[string](part, "text")
		value.SetString(text)
		return err
	case reflect.Int, reflect.Int64:
		n, err := decodeInt(part)
		value.SetInt(n)
		return err
	case reflect.Bool:
		if part != int64(0) && part != int64(1) {
			return wrongType(part, "0 or 1")
		}
		value.SetBool(part == int64(1))
		return nil
	case reflect.Pointer:
		if part == nil {
			return nil
		}
		value.Set(reflect.New(value.Type().Elem()))
		return decodeValue(part, value.Elem())
	case reflect.Slice:
		return decodeSlice(part, value)
	case reflect.Map:
		return decodeMap(part, value)
	default:
		return decodeStruct(part, value)
	}
}

func decodeSlice(part any, slice reflect.Value) error {
	items, err := expect[[]any](part, "a list")
	slice.Grow(len(items))
	slice.SetLen(len(items))
	for i, item := range items {
		if err := decodeValue(item, slice.Index(i)); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return err
}

func decodeMap(part any, into reflect.Value) error {
	fields, err := decodePairs(part)
	into.Set(reflect.MakeMapWithSize(into.Type(), len(fields)))
	for name, field := range fields {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := decodeValue(field, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		into.SetMapIndex(reflect.ValueOf(name), value)
	}
	return err
}

func decodeStruct(part any, into reflect.Value) error {
	fields, err := decodePairs(part)
	if err != nil {
		return err
	}
	for i := range into.NumField() {
		name := into.Type().Field(i).Tag.Get("reply")
		field, ok := fields[name]
		if !ok {
			return fmt.Errorf("%q is missing", name)
		}
		if err := decodeValue(field, into.Field(i)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func decodePairs(part any) (map[string]any, error) {
	flat, ok := part.([]any)
	if !ok || len(flat)%2 != 0 {
		return nil, wrongType(part, "names and values in turn")
	}
	fields := make(map[string]any, len(flat)/2)
	for i := 0; i < len(flat); i += 2 {
		name, err := expect[string](flat[i], "a name")
		if err != nil {
			return nil, err
		}
		fields[name] = flat[i+1]
	}
	return fields, nil
}

func decodeInt(part any) (int64, error) {
	if text, ok := part.(string); ok {
		return strconv.ParseInt(text, 10, 64)
	}
	return expect[int64](part, "a number")
}

func decodeJSON(part, into any) error {
	text, err := expect[string](part, "JSON")
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}

func expect[T any](part any, want string) (T, error) {
	value, ok := part.(T)
	if !ok {
		return value, wrongType(part, want)
	}
	return value, nil
}

// wrongType leaves the value out, since it may be a secret.
func wrongType(part any, want string) error { return fmt.Errorf("got %T, want %s", part, want) }

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
