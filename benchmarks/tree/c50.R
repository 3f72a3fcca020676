# Prints C5.0's accuracy and leaves in each fold. The CSV file has the columns class and fold_*.
table <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
is_fold <- startsWith(names(table), "fold_")
X <- table[!is_fold & names(table) != "class"]
for (folds in table[is_fold]) {
  for (fold in sort(unique(folds))) {
    test <- folds == fold
    model <- C50::C5.0(X[!test, , drop = FALSE], table$class[!test])
    cat(mean(predict(model, X[test, , drop = FALSE]) == table$class[test]), model$size, "\n")
  }
}
