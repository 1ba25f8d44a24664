version: v2
lint:
  use: [BASIC]
  # The packages are named for the product, and sit where Go users import them.
  except: [PACKAGE_DIRECTORY_MATCH]
breaking:
  # Names count as well as numbers: replay files hold ops as JSON.
  use: [PACKAGE]
