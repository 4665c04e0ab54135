# What a picture is called when it is not a photo. The first of each kind is the broadest, and stands in for one that is
# not sure. The decoder captions drawings itself.
screenshot:
  - a screenshot
  - a screenshot of a web page
  - a screenshot of an application
  - a screenshot of a terminal
  - a screenshot of a spreadsheet
  - a screenshot of a phone app
  - a screenshot of a chat
  - a screenshot of a computer desktop
  - a screenshot of computer code
  - a screenshot of a video game
  - a screenshot of a form
document:
  - a document
  - a page of text
  - a scanned document
  - a page of handwriting
  - a printed form
  - a printed receipt
  - an invoice
  - a table of data
  - a page of a scientific paper
  - a presentation slide
  - a page of a newspaper
chart:
  - a chart
  - a bar chart
  - a line chart
  - a pie chart
  - a scatter plot
  - a heat map
  - a map
  - a flow chart
  - a diagram
  - an infographic
logo:
  - a logo
  - a logo with text
  - an icon
drawing:
  - a drawing of a {}
  - a pencil sketch of a {}
  - a cartoon of a {}
  - a painting of a {}
  - an illustration of a {}
