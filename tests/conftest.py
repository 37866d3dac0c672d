pytest_plugins = ["tests.support.programs", "tests.support.repos"]
