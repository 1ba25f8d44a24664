// Command apistub prints what a package exports, as Go with no function bodies. Unlike
// export data, that can be reviewed, and is the same on every machine and with every compiler.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("Usage: apistub IMPORT-PATH")
	}
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", openExportData).Import(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	text, err := stubOf(pkg)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
}

func openExportData(path string) (io.ReadCloser, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	list.Stderr = os.Stderr
	file, err := list.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}
