version: 1
name: pyverbs
summary: the Python suite of rdma-core
needs:
  /usr/bin/python3: python3
  /usr/share/doc/rdma-core/tests: python3-pyverbs

# Loading the suite takes twenty times as long as a test, so a server does it once and forks for each.
server: |
  exec /usr/bin/python3 - <<'END'
  import gzip, os, pathlib, shutil, sys, unittest

  home = pathlib.Path("/tmp/rdmacheck-pyverbs")
  shutil.rmtree(home, ignore_errors=True)
  (home / "tests").mkdir(parents=True)
  # Debian ships the suite as documentation, with its larger files compressed.
  for file in pathlib.Path("/usr/share/doc/rdma-core/tests").glob("*.py*"):
      text = file.read_bytes()
      (home / "tests" / file.name.removesuffix(".gz")).write_bytes(gzip.decompress(text) if file.suffix == ".gz" else text)
  sys.dont_write_bytecode = True
  sys.path[:0] = [str(home), str(home / "tests")]
  sys.argv[1:] = ["--dev", os.environ["RDMACHECK_DEVICE"]]
  from args_parser import parser
  parser.parse_args()
  import tests

  def each(suite):
      for item in suite:
          yield from each(item) if isinstance(item, unittest.TestSuite) else [item]

  cases = {test.id().removeprefix("tests.").replace(".", "/"): test
           for test in each(unittest.defaultTestLoader.loadTestsFromModule(tests))}
  # This one fills a CQ and does not wait for the completions, so it fails whenever a device is slower than Python.
  cases.pop("test_cq/CQTest/test_resize_cq", None)
  (home / "cases").write_text("\n".join(cases) + "\n")

  def run(client, cgroup, name):
      # It takes the place of the case's own process, with its limits and its output.
      pathlib.Path(cgroup, "cgroup.procs").write_text("0")
      output = os.open(f"/proc/{client}/fd/1", os.O_WRONLY)
      os.dup2(output, 1)
      os.dup2(output, 2)
      result = unittest.TestResult()
      unittest.TestSuite([cases[name]]).run(result)
      for _, why in result.errors + result.failures + result.skipped:
          print(why, flush=True)
      return 1 if not result.wasSuccessful() else 77 if result.skipped else 0

  for name in "requests", "replies":
      os.mkfifo(home / name)
  requests, replies = open(os.open(home / "requests", os.O_RDWR)), os.open(home / "replies", os.O_RDWR)
  print("ready", flush=True)
  for request in requests:
      words = request.split()
      if os.fork() == 0:
          try:
              os._exit(run(*words))
          finally:
              os._exit(127)
      status = os.waitstatus_to_exitcode(os.wait()[1])
      os.write(replies, f"{words[0]} {status if status >= 0 else 128 - status}\n".encode())
  END
list: cat /tmp/rdmacheck-pyverbs/cases
run: |
  echo "$$ $RDMACHECK_CGROUP $1" >/tmp/rdmacheck-pyverbs/requests
  # A case that was killed has left its reply unread.
  while read -r client status && [ "$client" != $$ ]; do :; done </tmp/rdmacheck-pyverbs/replies
  exit "$status"
