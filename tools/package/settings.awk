# Turns the sample rankflame.conf into its manual page. A comment belongs to the settings below it.

function end_paragraph(    i) {
	for (i = 1; i <= settings; i++)
		put((i == 1 ? ".TP\n" : ".TQ\n") setting[i])
	if (comment != "")
		put((settings || !paragraphs++ ? "" : ".PP\n") substr(comment, 2))
	settings = 0
	comment = ""
}

BEGIN {
	page = "/dev/stdout"
	put_head("rankflame.conf", 5, "the settings of rankflame's daemon")
	put(".SH DESCRIPTION")
}

/^## / {
	if (!headings++)
		put(".SH SETTINGS")
	sentence = index($0, ". ")
	put(".SS " escaped(sentence ? substr($0, 4, sentence - 4) : substr($0, 4)))
	if (sentence)
		put(escaped(substr($0, sentence + 2)))
}

/^# / { comment = comment "\n" escaped(substr($0, 3)) }
/^#[a-z]/ { setting[++settings] = bold(substr($1, 2)) escaped(substr($0, length($1) + 1)) }
/^#?$/ { end_paragraph() }

END {
	end_paragraph()
	put(".SH SEE ALSO\n" bold("rankflame") "(1), " bold("rankflame-daemon") "(1)")
}
