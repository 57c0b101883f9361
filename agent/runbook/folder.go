package runbook

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"deputy/internal/incident"
)

// A File is a runbook in a folder.
type File struct {
	// Name is the file's own, or its path if another file in the folder has the same.
	Name, Path string
	// Err is set for a subfolder that cannot be listed.
	Err error
}

// Files lists a folder's Markdown, text and PDF files at any depth, without hidden ones.
func Files(folder fs.FS) (files []File, err error) {
	count := map[string]int{}
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := strings.HasPrefix(path.Base(name), "."); {
		case name == ".":
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil || !hidden && !entry.IsDir() && Readable(name):
			files = append(files, File{Name: name, Path: name, Err: err})
			count[path.Base(name)]++
		}
		return nil
	})
	for i, f := range files {
		if count[path.Base(f.Path)] == 1 {
			files[i].Name = path.Base(f.Path)
		}
	}
	return files, err
}

// Read returns a file's bytes, stopping just past MaxSize.
func (f File) Read(folder fs.FS) ([]byte, error) {
	data, err := f.read(folder)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, incident.Invalid("It cannot be read: %v.", err)
	}
	return data, nil
}

func (f File) read(folder fs.FS) ([]byte, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	if info, err := fs.Stat(folder, f.Path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := folder.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}
