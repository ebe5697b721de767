package send

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
)

// maxEventBytes rejects a wrong file before it fills the memory.
const maxEventBytes = 16 << 20

var errEventTooLarge = fmt.Errorf("it is over the limit of %d MiB", maxEventBytes>>20)

// visitFunc receives an event's JSON text, which is valid during the call, and its first line.
// It returns false to stop.
type visitFunc func(lineNumber int, text []byte) bool

// splitEvents calls visit with each event of input, and returns the line at which it stopped. The input is either JSON
// Lines, in which an invalid line does not affect the next, or JSON values on any lines: events, or arrays of events.
func splitEvents(input io.Reader, visit visitFunc) (lineNumber int, err error) {
	var head bytes.Buffer
	if isJSONLines(io.TeeReader(input, &head)) {
		return splitLines(io.MultiReader(&head, input), visit)
	}
	return splitValues(io.MultiReader(&head, input), visit)
}

func newLineScanner(input io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), maxEventBytes)
	return lines
}

// trimLine also removes a byte order mark, which files that were joined with cat have on later lines.
func trimLine(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))) }

// isJSONLines is false if the input starts with an array, or with an object that continues on the next line.
func isJSONLines(input io.Reader) bool {
	buffered := bufio.NewReader(input)
	if start, _ := buffered.Peek(1); string(start) == "[" { // its one line may be longer than any event
		return false
	}
	lines, isContinued := newLineScanner(buffered), false
	for lines.Scan() {
		switch line := trimLine(lines.Bytes()); {
		case len(line) == 0:
		case isContinued:
			return line[0] == '{' && jsontext.Value(line).IsValid() // then the first line is a truncated event
		case line[0] == '[':
			return false
		default:
			if _, err := newDecoder(bytes.NewReader(line)).ReadValue(); !errors.Is(err, io.ErrUnexpectedEOF) {
				return true
			}
			isContinued = true
		}
	}
	return true
}

func splitLines(input io.Reader, visit visitFunc) (lineNumber int, err error) {
	lines := newLineScanner(input)
	for lineNumber = 1; lines.Scan(); lineNumber++ {
		if text := trimLine(lines.Bytes()); len(text) > 0 && !visit(lineNumber, text) {
			break
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return lineNumber, errEventTooLarge
	}
	return lineNumber, lines.Err()
}

// newDecoder leaves duplicate names and invalid UTF-8 to the event codec.
func newDecoder(input io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func splitValues(input io.Reader, visit visitFunc) (lineNumber int, err error) {
	counter := &lineCounter{input: input, lineNumber: 1}
	for decoder := newDecoder(counter); ; {
		if kind := decoder.PeekKind(); kind == '[' && decoder.StackDepth() == 0 || kind == ']' {
			if _, err = decoder.ReadToken(); err == nil {
				continue
			}
		}
		var value jsontext.Value
		if err == nil {
			value, err = decoder.ReadValue()
		}
		if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return counter.advanceTo(syntaxErr.ByteOffset), fmt.Errorf("not valid JSON: %w", syntaxErr.Err)
		} else if errors.Is(err, errEventTooLarge) {
			return counter.advanceTo(decoder.InputOffset()), errEventTooLarge
		} else if errors.Is(err, io.EOF) {
			return counter.lineNumber, nil
		} else if err != nil {
			return counter.lineNumber, err
		}
		if !visit(counter.advanceTo(decoder.InputOffset()-int64(len(value))), value) {
			return counter.lineNumber, nil
		}
		counter.advanceTo(decoder.InputOffset())
	}
}

// lineCounter converts a decoder's byte offsets to line numbers, and bounds how much the decoder buffers.
type lineCounter struct {
	input      io.Reader
	uncounted  bytes.Buffer // the bytes from offset on that the decoder has read
	offset     int64
	lineNumber int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	if c.uncounted.Len() > maxEventBytes {
		return 0, errEventTooLarge
	}
	// The decoder copies its buffer after each read, so a value that is already large is read in large steps.
	const stepBytes = 256 << 10
	p = p[:min(len(p), stepBytes)]
	minBytes := 1
	if c.uncounted.Len() > 4*stepBytes {
		minBytes = len(p)
	}
	n, err := io.ReadAtLeast(c.input, p, minBytes)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	c.uncounted.Write(p[:n])
	return n, err
}

func (c *lineCounter) advanceTo(offset int64) (lineNumber int) {
	c.lineNumber += bytes.Count(c.uncounted.Next(int(max(0, offset-c.offset))), []byte("\n"))
	c.offset = max(c.offset, offset)
	return c.lineNumber
}
