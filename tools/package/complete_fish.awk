# Writes the completion for fish.

function quoted(text) {
	gsub(/['\\]/, "\\\\&", text)
	return "'" text "'"
}

function put_option(c, n, prefix,    text) {
	text = meaning[c, n]
	sub(/:$/, "", text)
	print prefix " -l " substr(name[c, n], 3) (letter[c, n] ? " -s " substr(letter[c, n], 2) : "") \
		(takes_path(c, n) ? " -r -F" : argument[c, n] ? " -x" : "") \
		(values(c, n) ? " -a " quoted(values(c, n)) : "") " -d " quoted(text)
}

BEGIN {
	print "# Completion of rankflame for fish, generated from its help."
	print "complete -c rankflame -f"
	for (c = 1; c <= commands; c++) {
		print "complete -c rankflame -n __fish_use_subcommand -a " command[c] " -d " quoted(purpose[c])
		prefix = "complete -c rankflame -n '__fish_seen_subcommand_from " command[c] "'"
		if (operands(c))
			print prefix " -F"
		for (n = 1; n <= lines[c]; n++)
			if (kind[c, n] == "option")
				put_option(c, n, prefix)
	}
}
