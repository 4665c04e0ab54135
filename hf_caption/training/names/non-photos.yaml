# What a picture is called when it is not a photo. The nearest description is its caption, and {} is its nearest name.
screenshot:
  - a screenshot of a web page
  - a screenshot of a computer program
  - a screenshot of a phone app
  - a screenshot of a chat
  - a screenshot of a computer desktop
  - a screenshot of computer code
  - a screenshot of a video game
  - a screenshot of a form
document:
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
