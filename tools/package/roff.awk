# What the manual pages share. They go to the file `page`.

function put(text) {
	print text >page
}

function escaped(text) {
	gsub(/\\/, "\\\\e", text)
	gsub(/-/, "\\\\-", text)
	gsub(/'/, "\\\\(aq", text)
	gsub(/↑/, "\\\\(ua", text)
	gsub(/↓/, "\\\\(da", text)
	gsub(/µ/, "\\\\(mc", text)
	return text ~ /^\./ ? "\\&" text : text
}

function bold(text) {
	return "\\fB" escaped(text) "\\fR"
}

function italic(text) {
	return "\\fI" escaped(text) "\\fR"
}

function put_head(title, section, summary) {
	put(".TH " toupper(title) " " section " " date " \"rankflame " version "\"")
	put(".nh\n.ad l\n.SH NAME")
	put(escaped(title " - " summary))
}
