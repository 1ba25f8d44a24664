package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// withBadPlugin runs rdmacheck with badplugin in place of the word PLUGIN.
func withBadPlugin(t *testing.T, breach, arguments string) *invocation {
	t.Helper()
	run := rdmacheck(t, strings.Fields(arguments)...)
	run.Args[slices.Index(run.Args, "PLUGIN")] = helpers + "/badplugin"
	run.Env = append(run.Env, "BREACH="+breach)
	return run
}

// checksThat returns the titles of the checks whose line begins with the word.
func (i *invocation) checksThat(word string) (titles []string) {
	for _, match := range regexp.MustCompile(`(?m)^`+word+` +(.*)`).FindAllStringSubmatch(i.output, -1) {
		titles = append(titles, match[1])
	}
	return titles
}

func onBoth(checks ...string) (titles []string) {
	for _, check := range checks {
		titles = append(titles, "verbs: "+check, "model: "+check)
	}
	return titles
}

// breaches gives the checks that each mode of badplugin fails, and what they must say.
var breaches = map[string]struct{ checks, says []string }{
	"bad name":    {[]string{"manifest: name"}, []string{`"../Acme" is no name`}},
	"no provider": {[]string{"manifest: provider"}, []string{`the provider is ""`}},
	"bad modules": {[]string{"manifest: modules"}, []string{`called "a.ko"`, "a-b is given twice"}},
	"bad source":  {[]string{"manifest: source"}, []string{`"../acme", which is no folder`}},
	"idle source": {[]string{"manifest: source"}, []string{"would never be compiled"}},
	"bad profile": {[]string{"manifest: profile"},
		[]string{"srq_depth is 9", "post_recv_with_srq gives a success", "short_receive gives"}},
	"broken list":   {[]string{"manifest: known list"}, []string{`lacks the line "version: 2"`}},
	"misspelt rule": {[]string{"manifest: known list"}, []string{`known.yaml:3 has the rule "srq7"`}},
	"bad link type": {[]string{"manifest: device"}, []string{`the link type is "soft acme"`}},
	"no emulator":   {[]string{"manifest: device"}, []string{"start the emulated device: unknown service"}},
	"absent defects": {[]string{"manifest: defects", "model: defects"},
		[]string{`leak has the rule ""`, "empty or taken", "did not boot with leak"}},

	"dies": {[]string{"verbs: service"},
		[]string{"it hung up", "panic: out of luck", "verbs: the rest: not checked"}},
	"freezes":        {[]string{"verbs: service"}, []string{"no answer within 5s"}},
	"no model":       {[]string{"model: service"}, []string{"the model did not boot"}},
	"drops results":  {onBoth("results"), []string{"2 results for 3 ops"}},
	"no clock":       {onBoth("timestamps"), []string{"a sleep of 3ms took 0s"}},
	"clock restarts": {onBoth("timestamps"), []string{"before the first ended"}},
	"skips unknown ops": {onBoth("unknown op"),
		[]string{"gets UNIMPLEMENTED", "an op of a newer contract was accepted"}},
	"looks only at the top": {onBoth("unknown field"), []string{"a task with such a sleep was accepted"}},
	"forgives handles": {onBoth("handles"),
		[]string{"gets INVALID_ARGUMENT", "a destroy of no object was accepted"}},
	"counts no rounds":  {onBoth("task", "repeating task"), []string{"rounds: 0"}},
	"never repeats":     {onBoth("repeating task"), []string{"it ended before it was stopped"}},
	"small batches":     {onBoth("large batch"), []string{"5 MiB was not read"}},
	"ignores shortages": {[]string{"verbs: shortage"}, []string{"command was accepted"}},

	"always stops":     {[]string{"model: failed verb"}, []string{"one more op gave 1 results"}},
	"never stops":      {[]string{"model: stop on failure"}, []string{"the batch gave 3 results"}},
	"tasks never stop": {[]string{"model: stop on failure"}, []string{"the task gave 3 results"}},
	"hides hangs":      {[]string{"model: blocked batch"}, []string{"gets ABORTED", "Internal"}},
	"counts no pin":    {[]string{"model: count"}, []string{"0 pinned pages"}},
	"never kills":      {[]string{"model: kill"}, []string{"after the kill it counts 1 pd"}},
	"ignores the seed": {[]string{"model: boot"}, []string{"with one seed, an op gave"}},
	"takes any defect": {[]string{"model: defects"}, []string{"that the manifest lacks was accepted"}},
	"hides objects":    {[]string{"model: device service"}, []string{"shows no MR"}},
	"lax pool":         {[]string{"pool: rules"}, []string{"POOL-4"}},
}

// linkedToLibibverbs returns a program that needs that library to start, and then becomes the plugin.
func linkedToLibibverbs(t *testing.T, plugin string) string {
	t.Helper()
	compile := command(t, "cc", "-x", "c", "-", "-o", "linked", "-Wl,--no-as-needed", "-libverbs")
	compile.Stdin = strings.NewReader(
		fmt.Sprintf("#include <unistd.h>\nint main(int argc, char **argv) { return execv(%q, argv); }", plugin))
	return compile.exits(0).Dir + "/linked"
}

func TestPluginCheckExplainsEachBreach(t *testing.T) {
	parallel(t)
	linked := withBadPlugin(t, "none", "plugin check PLUGIN")
	linked.Args[len(linked.Args)-1] = linkedToLibibverbs(t, helpers+"/badplugin")
	failed := linked.exits(1).says("linked to libibverbs.so.1").checksThat("BREACH")
	for mode, want := range breaches {
		failed = append(failed, want.checks...)
		t.Run(mode, func(t *testing.T) {
			check := withBadPlugin(t, mode, "plugin check PLUGIN").exits(1).says(want.says...)
			check.Expect(check.checksThat("BREACH")).To(ConsistOf(want.checks))
		})
	}
	sound := withBadPlugin(t, "none", "plugin check PLUGIN").exits(0)
	sound.Expect(sound.checksThat("note")).To(BeEmpty())
	sound.Expect(sound.checksThat("ok")).To(HaveEach(BeElementOf(failed)), "each check needs a mode that fails it")
}

func TestPluginCheckPassesTheShippedPlugins(t *testing.T) {
	parallel(t)
	for _, plugin := range []string{"rxe", "hns", bin + "/rdmacheck-plugin-mlx5"} {
		check := rdmacheck(t, "plugin", "check", plugin).exits(0).says("ok      pool: rules", "keeps the contract")
		check.Expect(check.checksThat("note")).To(BeEmpty())
	}
}

func writeProgram(t *testing.T, path, text string) string {
	t.Helper()
	// A file that this process had open for writing could be busy in a child that another test forks meanwhile.
	command(t, "install", writeFile(t, filepath.Join(t.TempDir(), "text"), text), path).exits(0)
	return path
}

func TestAProgramThatIsNoPluginIsRefusedQuickly(t *testing.T) {
	parallel(t)
	for name, program := range map[string]struct{ text, says string }{
		"mute":         {"#!/bin/sh\n", "it ended before the handshake (exit status 0)"},
		"crashing":     {"#!/bin/sh\necho no luck >&2; exit 7", "(exit status 7)\nno luck"},
		"junk":         {"#!/bin/sh\nexec yes junk", `it printed "junk" in place of the handshake`},
		"endless line": {"#!/bin/sh\nexec cat /dev/zero", `it printed "\x00\x00`},
		"not listened": {"#!/bin/sh\necho \"1|1|unix|$0.socket|grpc\"", "it gave no manifest"},
		"text":         {"dear reader\n", "it is no program for linux/"},
	} {
		path := writeProgram(t, filepath.Join(t.TempDir(), name), program.text)
		rdmacheck(t, "plugin", "check", path).exits(2).says(path+" is no plugin for this rdmacheck", program.says)
	}
	rdmacheck(t, "plugin", "check", "absent").exits(2).says("absent is no plugin's binary", "no such file")
	rdmacheck(t, "plugin", "check", ".").exits(2).says("is a directory")
	withBadPlugin(t, "no manifest", "plugin check PLUGIN").exits(2).says("it gave no manifest: not today")
	withBadPlugin(t, "bad name", "run --plugin PLUGIN").exits(2).says(`"../Acme" is no name`)
	withBadPlugin(t, "no provider", "run --plugin PLUGIN").exits(2).says("it names no provider")
}

func TestAProgramThatNeverAnswersIsEndedWithItsChildren(t *testing.T) {
	parallel(t)
	path := writeProgram(t, filepath.Join(t.TempDir(), "stuck"), "#!/bin/sh\nsleep 600 &\necho $! >child\nwait")
	run := rdmacheck(t, "run", "--plugin", path).exits(2).says("did not answer within 5s")
	// An orphan may stay a zombie, which has no command line.
	run.Eventually(func() []byte {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%s/cmdline", strings.TrimSpace(run.file("child"))))
		return line
	}).WithTimeout(10 * time.Second).Should(BeEmpty())
}

func TestEachCommandNamesAnotherProtocolVersion(t *testing.T) {
	parallel(t)
	const says = "it speaks version 2 of the protocol, and this rdmacheck version 1"
	for arguments, status := range map[string]int{
		"plugin check PLUGIN": 2, "run --plugin PLUGIN": 2, "sweep --plugin PLUGIN": 2, "exec --plugin PLUGIN true": 2,
		"stress --duration 1s --plugin PLUGIN": 2, "doctor --target model --plugin PLUGIN": 3,
	} {
		run := withBadPlugin(t, "newer version", arguments)
		// A socket's path must be short, and an absolute one would have the test's name in it.
		run.Env = append(run.Env, "TMPDIR=.")
		run.exits(status).says(says)
		run.Expect(os.ReadDir(run.Dir)).To(BeEmpty(), "%s leaves no socket and no report", arguments)
	}
}
