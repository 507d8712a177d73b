# Reads the help of `program` and of each of its commands, for the script that follows this one.
#
#   command[c], purpose[c]    for c from 1 to commands; 0 is the program itself
#   line[c, n], kind[c, n]    for n from 1 to lines[c]
#
# A line's kind is usage, heading, option, value, command, example, text or blank. An option, a
# value or a command has a name and a meaning. An option may have a letter and an argument, and
# its values are the lines that follow it.

function trimmed(text) {
	gsub(/^ +| +$/, "", text)
	return text
}

function read_option(c, n, text) {
	if (text ~ /^-[A-Za-z], /) {
		letter[c, n] = substr(text, 1, 2)
		text = substr(text, 5)
	}
	match(text, /^[^ ]+/)
	name[c, n] = substr(text, 1, RLENGTH)
	text = substr(text, RLENGTH + 1)
	if (match(text, /^ [A-Z][^ a-z]*( |$)/)) {
		argument[c, n] = trimmed(substr(text, 1, RLENGTH))
		text = substr(text, RLENGTH + 1)
	}
	meaning[c, n] = trimmed(text)
}

function read_word(c, n, text) {
	match(text, /^[^ ]+/)
	name[c, n] = substr(text, 1, RLENGTH)
	meaning[c, n] = trimmed(substr(text, RLENGTH + 1))
}

function kind_of(text, previous, c) {
	if (text == "")
		return "blank"
	if (text ~ /^Usage: /)
		return "usage"
	if (text ~ /^(Examples?|Start with|For options): /)
		return "example"
	if (text ~ /^ / && previous ~ /usage|example/)
		return previous
	if (text ~ /^  -/)
		return "option"
	if (text ~ /^      [^ ]/ && previous ~ /option|value/)
		return "value"
	if (text ~ /^       / && previous ~ /option|value|command/)
		return "continued"
	if (text ~ /^  [a-z]/ && !c)
		return "command"
	return text ~ /^[A-Z][a-z ]*:$/ && previous == "blank" ? "heading" : "text"
}

function read_help(c,    source, text, n, found) {
	source = program " " command[c] " --help"
	while ((source | getline text) > 0) {
		found = kind_of(text, kind[c, n], c)
		if (found == "continued") {
			meaning[c, n] = meaning[c, n] " " trimmed(text)
			continue
		}
		kind[c, ++n] = found
		line[c, n] = trimmed(text)
		if (found == "option")
			read_option(c, n, line[c, n])
		else if (found ~ /value|command/)
			read_word(c, n, line[c, n])
		if (found == "command") {
			command[++commands] = name[c, n]
			purpose[commands] = meaning[c, n]
		}
	}
	close(source)
	if (kind[c, 1] != "usage") {
		print "'" source "' does not begin with 'Usage: '" >"/dev/stderr"
		exit 1
	}
	lines[c] = n
}

# The values of the option on line n, with spaces between them.
function values(c, n,    all) {
	while (kind[c, ++n] == "value")
		all = all " " name[c, n]
	return trimmed(all)
}

function takes_path(c, n) {
	return argument[c, n] ~ /^(DIR|FILE|PATH|OUT)$/
}

# What follows a command's options: a command, paths, or nothing.
function operands(c) {
	return line[c, 1] ~ / COMMAND/ ? "command" : line[c, 1] ~ /DIR\.\.\./ ? "paths" : ""
}

BEGIN {
	for (c = 0; c <= commands; c++)
		read_help(c)
}
