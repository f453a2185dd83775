title: "Named-entity recognition on CoNLL-2003"
description: >-
  Converts a corpus to DocBin, trains a transformer NER pipeline, scores it and builds its wheel.
  Put the folder before a variable: `spacy project run all . --vars.config small`.

# Write paths with forward slashes, on Windows too: spaCy cannot take a backslash in a variable.
vars:
  # auto (roberta with a GPU, small without one), or the stem of a file in configs/
  config: "auto"
  # conll2003, sample, a file, or a folder with one file or a file for each split
  corpus: "conll2003"
  # the wheel is named LANG_NAME
  name: "conll_ner"
  # a trained pipeline to add the corpus's labels to, such as conll_ner: the ready-made one
  base: "none"
  # with a base: plain text of the kind that its labels must go on working on
  rehearse: "auto"
  # auto (the config's own), a Hugging Face name, or a folder
  encoder: "auto"
  # for the config bilstm-crf: a GloVe or word2vec text file, a spaCy pipeline with vectors, or none
  vectors: "auto"
  # spaCy's code for the corpus's language, such as de or ja. auto is the config's: English
  lang: "auto"
  # true keeps entities that overlap, and learns them with a span head
  nested: false
  # true adds a POS tagger, and a chunker, on the same encoder
  pos: false
  chunks: false
  # for the student workflow: a JSONL or text file, or a folder of them, that the student learns from
  text: "assets/text"
  # for the open-ner workflow: its list of corpora, and the folder that their paths start at
  mixture: "configs/open-ner.toml"
  sources: "assets"
  # a folder to log training to
  tensorboard: "none"
  # for a corpus that is ambiguous: the options of `conll-ner convert`
  format: "auto"
  encoding: "UTF-8"
  word_column: "auto"
  tag_column: "auto"
  tag_names: "auto"
  documents: "auto"
  overlaps: "refuse"
  offsets: "auto"
  conflicts: "vote"
  empty: "auto"
  # its flags, such as --skip-invalid
  convert_options: ""

workflows:
  all: [fetch, convert, train, evaluate, package]
  student: [fetch, convert, train, distill, package-student]
  open-ner: [mix, train-open-ner, evaluate-open-ner]

# The first three steps read folders, variables and devices that spaCy cannot watch, so they always
# start, and skip their work themselves when nothing changed.
commands:
  - name: fetch
    help: "Find the corpus, or download CoNLL-2003"
    script:
      - 'python -m conll_ner fetch "${vars.corpus}" --name "${vars.name}"'
    no_skip: true

  - name: convert
    help: "Check the corpus and convert it to DocBin"
    script:
      - >-
        python -m conll_ner convert "${vars.corpus}" corpus --split
        --format ${vars.format} --encoding ${vars.encoding}
        --word-column "${vars.word_column}" --tag-column "${vars.tag_column}"
        --tag-names "${vars.tag_names}" --documents ${vars.documents} --overlaps ${vars.overlaps}
        --offsets ${vars.offsets} --conflicts ${vars.conflicts} --empty ${vars.empty}
        --nested ${vars.nested} --lang ${vars.lang} ${vars.convert_options}
    outputs: [corpus/train.spacy, corpus/dev.spacy, corpus/test.spacy, corpus/source.json]
    no_skip: true

  - name: train
    help: "Train, on the GPU where there is one, or go on from the last checkpoint"
    script:
      - >-
        python -m conll_ner train --config "${vars.config}" --encoder "${vars.encoder}"
        --vectors "${vars.vectors}" --nested ${vars.nested} --lang ${vars.lang}
        --base "${vars.base}" --rehearse "${vars.rehearse}"
        --pos ${vars.pos} --chunks ${vars.chunks} --tensorboard "${vars.tensorboard}"
    deps: [corpus/train.spacy, corpus/dev.spacy]
    outputs: [training/model-best]
    no_skip: true

  # On the CPU, like `spacy evaluate`, so that it prints the wheel's figure to the last digit.
  - name: evaluate
    help: "Score the model on the test split, and write the report"
    script:
      - "python -m conll_ner evaluate training/model-best corpus/test.spacy --output metrics/test.json --report metrics/report.html --train corpus/train.spacy --device cpu"
    deps: [training/model-best, corpus/test.spacy, corpus/source.json]
    outputs: [metrics/test.json, metrics/report.html]

  - name: package
    help: "Build the wheel"
    script:
      - "python -m conll_ner package training/model-best packages --metrics metrics/test.json --name ${vars.name}"
    deps: [training/model-best, metrics/test.json, corpus/source.json]
    outputs: [packages]

  - name: distill
    help: "Teach a small student with the trained model's labels on plain text"
    script:
      - 'python -m conll_ner distill --text "${vars.text}" --teacher training/model-best'
    deps: [training/model-best, corpus/train.spacy, corpus/dev.spacy]
    outputs: [training/student/model-best]
    no_skip: true

  - name: package-student
    help: "Score the student, and build its wheel, LANG_NAME_student"
    script:
      - "python -m conll_ner evaluate training/student/model-best corpus/test.spacy --output metrics/student.json --report metrics/student.html --train corpus/train.spacy --device cpu"
      - "python -m conll_ner package training/student/model-best packages --metrics metrics/student.json --name ${vars.name}_student"
    deps: [training/student/model-best, corpus/test.spacy, corpus/source.json]
    outputs: [metrics/student.json, metrics/student.html, packages]

  - name: mix
    help: "Convert the corpora that open_ner learns from"
    script:
      - 'python -m conll_ner mix "${vars.mixture}" "${vars.sources}" corpus/open-ner'
    outputs: [corpus/open-ner]
    no_skip: true

  - name: train-open-ner
    help: "Train a new adapter for open_ner on them"
    script:
      - >-
        python -m conll_ner train --config open-ner --encoder "${vars.encoder}"
        --output training/open-ner --tensorboard "${vars.tensorboard}"
        --paths.train corpus/open-ner/train --paths.dev corpus/open-ner/dev
        --model.adapter none --model.epochs 1
    deps: [corpus/open-ner]
    outputs: [training/open-ner/model-best]
    no_skip: true

  - name: evaluate-open-ner
    help: "Score it on each test set"
    script:
      - "python -m conll_ner evaluate training/open-ner/model-best corpus/open-ner/test --output metrics/open-ner.json --report metrics/open-ner.html"
    deps: [training/open-ner/model-best, corpus/open-ner]
    outputs: [metrics/open-ner.json, metrics/open-ner.html]
