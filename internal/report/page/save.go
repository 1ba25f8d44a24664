package page

import (
	"bytes"
	"cmp"
	"net/url"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

// File is the name of the page.
const File = outdir.Page

// Save fills a run's --out: all the files of each report and, if each has a folder of its own, one page for the
// whole run above them. The files that give an answer are replaced all together or not at all.
func Save(out *outdir.Folder, run report.Run) (unwritten error) {
	for _, r := range run {
		unwritten = cmp.Or(unwritten, r.WriteEvidence(out, run.Dir(out.Path, r)))
	}
	if unwritten != nil && run.ExitStatus() == report.ExitConforms {
		return unwritten
	}
	files, err := answers(out.Path, run)
	if err == nil {
		err = out.Write(files...)
	}
	return cmp.Or(unwritten, err)
}

// Publish is the last Save. If that fails, the run has an error, and each file that fits says so.
func Publish(out *outdir.Folder, run report.Run) {
	err := Save(out, run)
	if err == nil {
		return
	}
	for _, r := range run {
		r.Errors = append(r.Errors, "write the report: "+err.Error())
	}
	files, _ := answers(out.Path, run)
	for _, file := range files {
		_ = out.Write(file)
	}
}

// Write puts one page and one summary of the reports of any runs in out.
func Write(out *outdir.Folder, reports report.Run) error {
	files, err := pages(place{dir: out.Path}, reports)
	if err != nil {
		return err
	}
	return out.Write(files...)
}

// answers has the pages last, since they can be made anew from the rest.
func answers(out string, run report.Run) (files []outdir.File, err error) {
	for _, r := range run {
		own, err := r.Files()
		if err != nil {
			return nil, err
		}
		files = append(files, own...)
	}
	coming := files
	add := func(dir string, shown report.Run) {
		more, cause := pages(place{dir, run, coming}, shown)
		files, err = append(files, more...), cmp.Or(err, cause)
		if covered := shown.Coverage(); covered != nil {
			files = append(files, outdir.File{Path: filepath.Join(dir, outdir.LCOV), Data: covered.Files.LCOV()})
		}
	}
	add(out, run)
	for _, r := range run {
		if len(run) > 1 {
			add(r.Folder, report.Run{r})
		}
	}
	return files, err
}

// A place is where a page will lie, and among what.
type place struct {
	dir string
	// whole is the run that the page is one file of, if any. coming are that run's files that are written with it.
	whole  report.Run
	coming []outdir.File
}

func pages(at place, shown report.Run) ([]outdir.File, error) {
	var html bytes.Buffer
	if err := pageTemplate().Execute(&html, newView(at, shown)); err != nil {
		return nil, err
	}
	return []outdir.File{
		{Path: filepath.Join(at.dir, outdir.Summary), Data: shown.Markdown(at.whole)},
		{Path: filepath.Join(at.dir, File), Data: html.Bytes()},
	}, nil
}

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
