/* gcov's counters get whole pages, which instruments.c can then map from elsewhere. */
SECTIONS {
	.gcov_counters (NOLOAD) : ALIGN(4096) {
		HIDDEN(counters_start = .);
		*(.bss.__gcov0.*)
		. = ALIGN(4096);
		HIDDEN(counters_end = .);
	}
} INSERT BEFORE .bss;
