package runbook

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"deputy/internal/incident"
)

// A File is a runbook in a folder.
type File struct {
	// Name is the file's own, or its path if it is a subfolder's front page or another file has the same.
	Name, Path string
	// Err is set for a folder that cannot be listed.
	Err error

	folder fs.FS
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
			files = append(files, File{Name: name, Path: name, Err: err, folder: folder})
			count[path.Base(name)]++
		}
		return nil
	})
	for i, f := range files {
		if name := path.Base(f.Path); count[name] == 1 && stem(name) == stem(f.Path) {
			files[i].Name = name
		}
	}
	return files, err
}

// Gather lists the runbooks at several paths, which may be files or folders. Namesakes from different paths keep those in their names.
func Gather(paths ...string) (all []File) {
	var typed []string
	count, seen := map[string]int{}, map[string]bool{}
	for _, name := range paths {
		root := filepath.Dir(name)
		files := []File{{Name: filepath.Base(name), Path: filepath.Base(name), folder: os.DirFS(root)}}
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			root = name
			if files, err = Files(os.DirFS(name)); len(files) == 0 {
				files = []File{{Name: name, Path: name, Err: cmp.Or(err, errors.New("the folder has no .md, .txt or .pdf file"))}}
			}
		}
		for _, f := range files {
			if whole := path.Join(filepath.ToSlash(root), f.Path); !seen[whole] {
				all, typed, seen[whole] = append(all, f), append(typed, whole), true
				count[f.Name]++
			}
		}
	}
	for i, f := range all {
		if count[f.Name] > 1 {
			all[i].Name = strings.TrimPrefix(typed[i], "/")
		}
	}
	return all
}

// Read returns a file's bytes, stopping just past MaxSize.
func (f File) Read() ([]byte, error) {
	data, err := f.read()
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, incident.Invalid("It cannot be read: %v.", err)
	}
	return data, nil
}

func (f File) read() ([]byte, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	if info, err := fs.Stat(f.folder, f.Path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := f.folder.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}
