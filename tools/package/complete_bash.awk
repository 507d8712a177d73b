# Writes the completion for bash. It works with or without the package bash-completion.

function put_command(c,    n, options) {
	for (n = 1; n <= lines[c]; n++) {
		if (kind[c, n] != "option")
			continue
		options = options " " name[c, n]
		if (argument[c, n])
			print "\t" command[c] ":" name[c, n] \
				(letter[c, n] ? " | " command[c] ":" letter[c, n] : "") ") " \
				(takes_path(c, n) ? "paths=yes" : "words='" values(c, n) "'") " ;;"
	}
	print "\t" command[c] ":*) words='" trimmed(options) "'" \
		(operands(c) == "paths" ? " && [[ $word != -* ]] && words= paths=yes" : "") " ;;"
}

BEGIN {
	for (c = 1; c <= commands; c++)
		names = names command[c] " "
	print "# Completion of rankflame for bash, generated from its help."
	print "_rankflame() {"
	print "\tlocal word=$2 words= paths= i"
	print "\tfor ((i = 2; i < COMP_CWORD; i++)); do"
	print "\t\t[[ ${COMP_WORDS[i]} == -- ]] || continue"
	print "\t\tif declare -F _command_offset >/dev/null; then"
	print "\t\t\t_command_offset $((i + 1))"
	print "\t\telse"
	print "\t\t\tcompopt -o default"
	print "\t\tfi"
	print "\t\treturn"
	print "\tdone"
	print "\tcase ${COMP_WORDS[1]}:$3 in"
	for (c = 1; c <= commands; c++)
		put_command(c)
	print "\tesac"
	print "\t((COMP_CWORD > 1)) || words='" names "--help --version' paths="
	print "\t[[ -z $paths ]] || compopt -o default"
	print "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")"
	print "}"
	print "complete -F _rankflame rankflame"
}
