# Writes the tables named on the command line, as package:table:target[:dropped columns], to CSV.
arguments <- commandArgs(trailingOnly = TRUE)
for (source in strsplit(arguments[-1], ":")) {
  data(list = source[2], package = source[1])
  table <- as.data.frame(get(source[2]))
  labels <- table[[source[3]]]
  table <- table[setdiff(names(table), source[-(1:2)])]
  table$class <- labels
  write.csv(table[!is.na(labels), ], file.path(arguments[1], paste0(source[2], ".csv")), row.names = FALSE, na = "")
}
