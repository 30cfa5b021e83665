"""What every other part rests on: records, errors, files, the store, the executor and publishing."""
