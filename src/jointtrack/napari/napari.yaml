name: jointtrack
display_name: jointtrack
contributions:
  commands:
    - id: jointtrack.read
      title: Open a jointtrack result
      python_name: jointtrack.napari.reader:get_reader
    - id: jointtrack.review
      title: Review and correct a result
      python_name: jointtrack.napari.review:ReviewWidget
    - id: jointtrack.forests
      title: Train forests from strokes and marks
      python_name: jointtrack.napari.forests:ForestWidget
  readers:
    - command: jointtrack.read
      accepts_directories: true
      filename_patterns: [run.json]
  widgets:
    - command: jointtrack.review
      display_name: Review
    - command: jointtrack.forests
      display_name: Train forests
