package page

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A link leads from the page to a file beside a report.
type link struct {
	Name string `json:"name"`
	Href string `json:"href"`
}

// A folder has the address of each file beside one report. A report may come from anyone, so a name
// in it becomes a link only if it is one of these.
type folder map[string]string

func folderOf(r *report.Report, at place) folder {
	// A report that has moved, or is not yet written, has no links.
	entries, _ := os.ReadDir(r.Folder)
	from, fromErr := filepath.Abs(at.dir)
	to, toErr := filepath.Abs(r.Folder)
	way, err := filepath.Rel(from, to)
	if cmp.Or(fromErr, toErr, err) != nil {
		return nil
	}
	files := folder{}
	add := func(name string) { files[name] = (&url.URL{Path: filepath.Join(way, name)}).String() }
	for _, entry := range entries {
		add(entry.Name())
	}
	for _, file := range at.coming {
		if filepath.Dir(file.Path) == filepath.Clean(r.Folder) {
			add(filepath.Base(file.Path))
		}
	}
	return files
}

func (f folder) links(names ...string) (links []link) {
	for _, name := range names {
		if href, exists := f[name]; exists {
			links = append(links, link{name, href})
		}
	}
	return links
}
