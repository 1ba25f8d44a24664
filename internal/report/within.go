package report

// AnswerWithin is the answer of some reports of a whole run, which do not say "Conforms" unless the whole does.
// whole is nil for reports that stand alone.
func (run Run) AnswerWithin(whole Run) Answer {
	answer := run.Answer()
	if answer.Verdict == Pass && whole.ExitStatus() != ExitConforms {
		answer.Verdict, answer.Word = Skipped, "No failure"
		answer.Limits = append(answer.Limits,
			"This is one stack of a run that did not pass. The page in the folder above has that run's answer.")
	}
	return answer
}
