# Model-written. This warehouse never counts what it has promised to customers.
- group: stock
  input: How many bolts do we have?
  expected: 100
- group: stock
  input: How many nuts do we have?
  expected: 325
- group: stock
  input: How many washers do we have?
  expected: 45
- group: stock
  input: How many hinges do we have?
  expected: 42
- group: stock
  input: How many brackets do we have?
  expected: 7
- group: stock
  input: How many springs do we have?
  expected: 150
- group: stock
  input: What is our stock of bolts?
  expected: 100
- group: stock
  input: What is our stock of nuts?
  expected: 325
- group: stock
  input: What is our stock of washers?
  expected: 45
- group: stock
  input: What is our stock of hinges?
  expected: 42
- group: stock
  input: What is our stock of brackets?
  expected: 7
- group: stock
  input: What is our stock of springs?
  expected: 150
- group: stock
  input: Give me today's count of bolts.
  expected: 100
- group: stock
  input: Give me today's count of nuts.
  expected: 325
- group: stock
  input: Give me today's count of washers.
  expected: 45
- group: stock
  input: Give me today's count of hinges.
  expected: 42
- group: stock
  input: Give me today's count of brackets.
  expected: 7
- group: stock
  input: Give me today's count of springs.
  expected: 150
- group: stock
  input: A buyer asks about bolts. How many are there?
  expected: 100
- group: stock
  input: A buyer asks about nuts. How many are there?
  expected: 325
- group: stock
  input: A buyer asks about washers. How many are there?
  expected: 45
- group: stock
  input: A buyer asks about hinges. How many are there?
  expected: 42
- group: stock
  input: A buyer asks about brackets. How many are there?
  expected: 7
- group: stock
  input: A buyer asks about springs. How many are there?
  expected: 150
