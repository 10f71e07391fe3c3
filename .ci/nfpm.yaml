name: thr
arch: ${ARCH}
version: ${VERSION}
section: utils
maintainer: thr maintainers
description: Keep pipelines, loops and cron jobs inside rate limits
recommends: [ca-certificates]
contents:
  - {src: thr, dst: /usr/bin/thr}
  - {src: completions/thr.bash, dst: /usr/share/bash-completion/completions/thr}
  - {src: completions/_thr, dst: /usr/share/zsh/vendor-completions/_thr}
  - {src: completions/thr.fish, dst: /usr/share/fish/vendor_completions.d/thr.fish}
  - {src: man/*, dst: /usr/share/man/man1/}
  - {src: README.md, dst: /usr/share/doc/thr/README.md}
  - {src: docs/*, dst: /usr/share/doc/thr/docs/}
