// Package base holds plumbing for code that runs anywhere: readers of users' files (infile, yamlfile), errors that
// blame the user (usage) or carry their fix (fix), versions (release), other programs (tool), and what package
// slices lacks (lists).
package base
