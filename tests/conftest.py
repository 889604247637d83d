pytest_plugins = ["tests.support.llama", "tests.support.mock_server"]
