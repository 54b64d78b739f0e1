# See docs/internals/testing.md.
EXTRA_DIST += tests/fresh/enter-root tests/fresh/make-root tests/fresh/test_fresh.py

.PHONY: check-fresh
check-fresh:
	$(srcdir)/scripts/install-packages fresh
	$(PYTHON) -B -m pytest $(srcdir)/tests/fresh $(PYTEST_FLAGS)
