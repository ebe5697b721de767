package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxFileBytes limits the memory use if an unrelated file, such as a dump, is passed by mistake.
const maxFileBytes = 32 << 20

// Stdin is the path that denotes standard input.
const Stdin = "-"

// Source is the files and directories that a configuration is read from.
type Source struct {
	paths []string
	stdin []byte // read once, and cached for reloads
}

// NewSource reads standard input if one of the paths is Stdin.
func NewSource(paths []string, stdin io.Reader) (*Source, error) {
	s := &Source{paths: paths}
	if !slices.Contains(paths, Stdin) {
		return s, nil
	}
	var err error
	s.stdin, err = readLimited("standard input", stdin)
	return s, err
}

type file struct {
	name string
	data []byte
}

func (s *Source) readFiles() ([]file, error) {
	names, err := s.listFiles()
	if err != nil {
		return nil, err
	}
	var files []file
	for _, name := range names {
		f := file{"standard input", s.stdin}
		if name != Stdin {
			if f, err = readFile(name); err != nil {
				return nil, err
			}
		}
		files = append(files, f)
	}
	return files, nil
}

// computeFingerprint returns a value that changes when a file is added, removed or written.
func (s *Source) computeFingerprint(extraFiles []string) string {
	names, err := s.listFiles()
	if err != nil {
		return err.Error()
	}
	var b strings.Builder
	for _, name := range append(names, extraFiles...) {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			fmt.Fprintln(&b, name, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return b.String()
}

// listFiles returns each file once. A file that is listed explicitly is included regardless of its extension.
func (s *Source) listFiles() (names []string, err error) {
	seen := map[string]bool{}
	addFile := func(name string) {
		if absolute, _ := filepath.Abs(name); !seen[absolute] {
			seen[absolute], names = true, append(names, name)
		}
	}
	for _, path := range s.paths {
		if info, err := os.Stat(path); path == Stdin || err == nil && !info.IsDir() {
			addFile(path)
			continue
		}
		// The separator makes the walk follow a symbolic link to a directory.
		root := path + string(filepath.Separator)
		err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return newFileError(filepath.Clean(name), err)
			case name == root:
			case strings.HasPrefix(entry.Name(), "."): // editors' files, and a mounted ConfigMap's "..data"
				if entry.IsDir() {
					return fs.SkipDir
				}
			case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
				addFile(name)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

func readFile(name string) (file, error) {
	f, err := os.Open(name)
	if err != nil {
		return file{}, newFileError(name, err)
	}
	defer f.Close()
	data, err := readLimited(name, f)
	return file{name, data}, err
}

func readLimited(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, newFileError(name, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: exceeds the limit of %d MiB", name, maxFileBytes>>20)
	}
	return data, nil
}

// newFileError returns err with the file name, and without the name of the system call.
func newFileError(name string, err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
