self-hosted-runner:
  # GitHub hosts these, and actionlint may not know them yet.
  labels: [macos-26-intel, xcode-27]
