# Writes the completion for zsh.

function quoted(text) {
	gsub(/'/, "'\"'\"'", text)
	return "'" text "'"
}

function put_option(c, n, spelling,    text, action) {
	text = meaning[c, n]
	sub(/:$/, "", text)
	gsub(/[][]/, "\\\\&", text)
	action = takes_path(c, n) ? "_files" : values(c, n) ? "(" values(c, n) ")" : " "
	print "\t\t" quoted(spelling "[" text "]" (argument[c, n] ? ":value:" action : "")) " \\"
}

BEGIN {
	print "#compdef rankflame"
	print "# Completion of rankflame for zsh, generated from its help."
	print "if ((CURRENT == 2)); then"
	print "\tlocal -a purposes=("
	for (c = 1; c <= commands; c++)
		print "\t\t" quoted(command[c] ":" purpose[c])
	print "\t)"
	print "\t_describe command purposes"
	print "\treturn"
	print "fi"
	print "shift words"
	print "((CURRENT--))"
	print "case $words[1] in"
	for (c = 1; c <= commands; c++) {
		print command[c] ")"
		print "\t_arguments -S \\"
		for (n = 1; n <= lines[c]; n++) {
			if (kind[c, n] == "option")
				put_option(c, n, name[c, n])
			if (letter[c, n])
				put_option(c, n, letter[c, n])
		}
		print "\t\t" (operands(c) == "command" ? "'*:::command:_normal'" : \
			operands(c) == "paths" ? "'*:recording:_files'" : "") " ;;"
	}
	print "esac"
}
