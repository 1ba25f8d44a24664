package pagetest

import (
	"fmt"
	"net/url"
)

// Address is that of a file with an absolute path.
func Address(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// SetFilter is a script that sets one of the page's filters, lays the page out, and gives the value that the filter
// took.
func SetFilter(name, value string) string {
	return fmt.Sprintf(`(field => {
		field.value = %q;
		field.dispatchEvent(new Event("input", {bubbles: true}));
		return document.body.offsetHeight && field.value;
	})(document.forms.filters.elements[%q])`, value, name)
}
