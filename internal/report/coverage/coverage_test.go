package coverage

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// marked has E before each line of an error path, and a dot before each other one that has code.
const marked = `
   static int acme_create(struct acme *a, int size)
   {
   	struct acme_queue *queue;
   	int err;

 . 	if (size > MOST) {
 E 		acme_dbg(a, "too large: %d }\n",
 E 			 size);
 E 		return -EINVAL;
   	}
 . 	if (!size)
 . 		return 0; /* return -EINVAL; */
 . 	queue = kzalloc(sizeof(*queue),
   			GFP_KERNEL);
 . 	if (!queue)
 E 		goto out_nothing;
 . 	queue->owner = acme_find(a);
 . 	if (!queue->owner)
 . 		queue->owner = a;
 . 	if (a->shared) {
 . 		err = -EBUSY;
 . 		if (a->users)
 E 			goto err_busy;
 . 		a->users++;
   	}
 . 	err = acme_map(queue);
 . 	if (unlikely(err)) {
 E 		if (a->verbose)
 E 			acme_dump(a);
 E 		goto free_queue;
   	}
 . 	switch (a->kind) {
 . 	case PLAIN:
 . 		if (a->ready)
 . 			break;
 E 		return -EAGAIN;
 . 	case LAZY:
 . 		goto later;
 . 	default:
 E 		dev_warn(a->dev, "odd kind\n");
   	}
 . 	return 0;

   later:
 . 	return acme_defer(a);
   err_busy:
 E 	a->refused++;
   free_queue:
 E 	kfree(queue);
   out_nothing:
 E 	return err;
   }

   static int acme_query(struct acme *a)
   {
 . 	int ret = acme_lock(a);
 . 	if (ret)
 E 		goto err_out;
 . 	acme_read(a);
   err_out:
 . 	acme_unlock(a);
 . 	return ret;
   }
`

func TestErrorPathsAreFoundByTheirIdioms(t *testing.T) {
	file, wanted := File{Counts: map[int]int64{}}, []int{}
	for i, line := range strings.Split(marked, "\n") {
		line += "   "
		file.Source += strings.TrimRight(line[3:], " ") + "\n"
		if line[1] != ' ' {
			file.Counts[i+1] = 0
		}
		if line[1] == 'E' {
			wanted = append(wanted, i+1)
		}
	}
	file.FindErrorPaths()
	NewWithT(t).Expect(file.ErrorLines).To(Equal(wanted))
}

func TestAChangedLineGoesWithItsStatement(t *testing.T) {
	const none = -1
	lines := []struct {
		text  string
		count int64
		state State
	}{
		{"#define MOST 8", none, NoCode},
		{"static void acme_post(struct acme *a,", 1, Reached},
		{"\t\t      int size)", none, NoCode},
		{"{", none, NoCode},
		{"\tint left;", none, NoCode},
		{"\tBUILD_BUG_ON(MOST > 9);", none, NoCode},
		{"\t/* ring(a); */", none, NoCode},
		{"\tring(a,", 1, Reached},
		{"\t     size);", none, Reached},
		{"\tlockdep_assert_held(&a->lock);", none, Reached},
		{"\tif (size > MOST) {", 1, Reached},
		{"\t\tleft =", none, Unreached},
		{"\t\t\tsplit(a);", 0, Unreached},
		{"\t}", none, NoCode},
		{"\tflush(a);", 1, Reached},
		{"#ifdef CONFIG_ACME_PAGING", none, NoCode},
		{"\tfault_in(a);", none, Uncounted},
		{"#endif", none, NoCode},
		{"\tif (IS_ENABLED(CONFIG_ACME_PAGING))", none, Reached},
		{"\t\tfault_in(a);", none, Uncounted},
		{"}", none, NoCode},
		{"static inline int acme_unused(void)", none, NoCode},
		{"{", none, NoCode},
		{"\treturn 1;", none, Uncounted},
		{"}", none, NoCode},
	}
	source, counts := "", map[int]int64{}
	for i, line := range lines {
		if source += line.text + "\n"; line.count != none {
			counts[i+1] = line.count
		}
	}
	g, outline := NewWithT(t), NewOutline(source)
	for i, line := range lines {
		g.Expect(outline.State(i+1, counts)).To(Equal(line.state), line.text)
	}
	g.Expect(outline.State(8, nil)).To(Equal(Uncounted), "a file that was not compiled")
}

func acme(counts ...int64) Files {
	file := File{Root: "/linux", Path: "acme.c", Module: "acme", Source: "a\nb\nc\n", Counts: map[int]int64{},
		ErrorLines: []int{3}, Functions: []Function{{"acme_post", 1, 3, counts[0]}}}
	for i, count := range counts {
		file.Counts[i+1] = count
	}
	return Files{file}
}

func TestCoverageAddsUpAndKeepsVersionsOfAFileApart(t *testing.T) {
	g, first, edited := NewWithT(t), acme(1, 1, 0), acme(5, 0, 0)
	g.Expect(first.Add(acme(2, 0, 2))).To(Equal(acme(3, 1, 2)))
	g.Expect(first).To(Equal(acme(1, 1, 0)))
	edited[0].Source += "d\n"
	g.Expect(first.Add(edited).Modules()).To(Equal([]Figures{{"acme", Share{3, 6}, Share{0, 2}, Share{2, 2}}}))
	g.Expect(Share{9999, 10000}.Percent()).To(Equal("99.9"))
}

func TestOfSeveralRunsTheOneThatGotFurthestCounts(t *testing.T) {
	of := func(state State, by ...string) *Patch {
		return &Patch{Changes: []Change{{Path: "acme.c", Line: 2, State: state, By: by}}}
	}
	g := NewWithT(t)
	g.Expect(of(Uncounted).Add(of(Unreached)).Missed()).To(Equal(of(Unreached).Changes))
	g.Expect(of(Reached, "a").Add(of(Unreached)).Add(of(Reached, "a", "b"))).To(Equal(of(Reached, "a", "b")))
}

func TestLCOVHasOneRecordForEachFile(t *testing.T) {
	files := acme(4, 4, 0)
	files[0].Path = "acme.c\nSF:other.c"
	NewWithT(t).Expect(string(files.LCOV())).To(Equal("TN:rdmacheck\nSF:/linux/acme.c?SF:other.c\nFN:1,acme_post\n" +
		"FNDA:4,acme_post\nFNF:1\nFNH:1\nDA:1,4\nDA:2,4\nDA:3,0\nLF:3\nLH:2\nend_of_record\n"))
}

// stored1 is as version 1 writes it. Never change it.
const stored1 = `{"format":"rdmacheck-coverage","version":1,"files":[{"root":"/linux","path":"acme.c",` +
	`"module":"acme","source":"a\nb\nc\n","counts":[null,4,4,0],"error_lines":[3],` +
	`"functions":[{"name":"acme_post","first":1,"last":3,"calls":4}]}]}`

func TestAStoredFileOpensWholeAndANewerOneIsRefused(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Decode([]byte(stored1))).To(Equal(acme(4, 4, 0)))
	g.Expect(acme(4, 4, 0).Encode()).To(MatchJSON(stored1))
	g.Expect(Decode([]byte(`{"format":"rdmacheck-coverage","version":2,"files":7}`))).Error().
		To(MatchError(ContainSubstring("from a newer rdmacheck")))
	g.Expect(Decode([]byte(`{"files":[]}`))).Error().To(MatchError(ContainSubstring("no coverage of rdmacheck's")))
}

func FuzzAnySourceHasAnOutline(f *testing.F) {
	f.Add(marked)
	f.Add("{\n\tif (\n#if\n}\n{\n/*\n")
	f.Fuzz(func(t *testing.T, source string) {
		file, lines := File{Source: source, Counts: map[int]int64{}}, strings.Count(source, "\n")+1
		for line := range lines {
			file.Counts[line+1] = 1
		}
		file.FindErrorPaths()
		outline := NewOutline(source)
		for _, line := range file.ErrorLines {
			if state := outline.State(line, file.Counts); state != Reached {
				t.Errorf("line %d of %d is %s", line, lines, state)
			}
		}
	})
}

func FuzzWhatDecodesCanBeShown(f *testing.F) {
	f.Add([]byte(stored1))
	f.Fuzz(func(t *testing.T, data []byte) {
		files, _ := Decode(data)
		if records := strings.Count(string(files.Add(files).LCOV()), "\nend_of_record\n"); records != len(files) {
			t.Errorf("%d records for %d files", records, len(files))
		}
	})
}
