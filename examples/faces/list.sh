#!/usr/bin/env bash
# list.sh FOLDER: lists the photographs that lie at any depth under FOLDER, as s1/1.pgm to
# s40/10.pgm. It writes people-1-30.csv to train on, and pairs-31-40.csv, with every pair of the
# other people's photographs, to test on.
set -euo pipefail

folder=$(realpath --canonicalize-existing "${1:?Give the folder of the ORL faces.}")
find "$folder" -path '*/s[0-9]*/[0-9]*.pgm' | sort --version-sort | awk -F/ '
  BEGIN {
    print "file,person" >"people-1-30.csv"
    print "left,right,same" >"pairs-31-40.csv"
  }
  {
    person = substr($(NF - 1), 2) + 0
    gsub(/"/, "\"\"")
    file = "\"" $0 "\""
    if (person <= 30) {
      print file "," person >"people-1-30.csv"
      next
    }
    for (i = 1; i <= seen; ++i) print files[i] "," file "," (people[i] == person) >"pairs-31-40.csv"
    files[++seen] = file
    people[seen] = person
  }'
