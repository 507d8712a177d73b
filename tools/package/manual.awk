# Writes rankflame.1, and a page for each command, into `folder`.

function put_verbatim(c, wanted, heading,    n, text, is_open) {
	for (n = 1; n <= lines[c]; n++) {
		if (kind[c, n] != wanted)
			continue
		if (!is_open++)
			put(".SH " heading "\n.nf")
		text = line[c, n]
		sub(/^[A-Z][a-z ]*: +/, "", text)
		put(escaped(text))
	}
	if (is_open)
		put(".fi")
}

function put_description(c,    n, paragraphs) {
	put(".SH DESCRIPTION")
	for (n = 1; n <= lines[c]; n++) {
		if (kind[c, n] != "text")
			continue
		if (kind[c, n - 1] != "text" && paragraphs++)
			put(".PP")
		put(escaped(line[c, n]))
	}
}

function term(c, n) {
	if (kind[c, n] == "command")
		return bold("rankflame-" name[c, n]) "(1)"
	return (letter[c, n] ? bold(letter[c, n]) ", " : "") bold(name[c, n]) \
		(argument[c, n] ? " " italic(argument[c, n]) : "")
}

function put_terms(c,    n) {
	put(c ? ".SH OPTIONS" : ".SH COMMANDS")
	for (n = 1; n <= lines[c]; n++) {
		if (kind[c, n] == "heading")
			put(".SS " escaped(substr(line[c, n], 1, length(line[c, n]) - 1)))
		if (kind[c, n] !~ /option|value|command/)
			continue
		if (kind[c, n] == "value" && kind[c, n - 1] != "value")
			put(".RS")
		put(".TP\n" term(c, n) "\n" escaped(meaning[c, n]))
		if (kind[c, n] == "value" && kind[c, n + 1] != "value")
			put(".RE")
	}
}

BEGIN {
	purpose[0] = "profile MPI jobs rank by rank, on the CPU and the GPU"
	for (c = 0; c <= commands; c++) {
		title = c ? "rankflame-" command[c] : "rankflame"
		page = folder "/" title ".1"
		put_head(title, 1, purpose[c])
		put_verbatim(c, "usage", "SYNOPSIS")
		put_description(c)
		put_terms(c)
		put_verbatim(c, "example", "EXAMPLES")
		put(".SH SEE ALSO\n" (c ? bold("rankflame") "(1), " : "") bold("rankflame.conf") "(5)")
		put(".PP\nThe whole manual is in " italic("share/doc/rankflame") ",")
		put("under the prefix where rankflame is installed.")
		close(page)
	}
}
