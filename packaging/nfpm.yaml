# `make dist` runs nfpm on this file, from the root of the checkout.
name: agentuser
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The agentuser authors <agentuser@localhost>
license: MIT
umask: 0o022
description: |
  run coding agents confined to one project
  Gives each project an account of its own, a bubblewrap sandbox and a filtered
  network, and lets its owner enter with: ssh agent-NAME@localhost
overrides:
  deb:
    depends:
      - bubblewrap (>= 0.6.1)
      - openssh-client
      - passwd
  rpm:
    depends:
      - bubblewrap >= 0.6.1
      - openssh-clients
      - shadow-utils
recommends:
  - acl
  - ca-certificates
  - git
  - strace
  - sudo
contents:
  - src: dist/agentuser-linux-${ARCH}
    dst: /usr/bin/agentuser
    expand: true
    file_info: { mode: 0755 }
  - src: internal/admin/setup/agentuser.service
    dst: /usr/lib/systemd/system/agentuser.service
    file_info: { mode: 0644 }
  - src: internal/admin/setup/agentuser-projects.service
    dst: /usr/lib/systemd/system/agentuser-projects.service
    file_info: { mode: 0644 }
  - src: bin/share/man/man1/*
    dst: /usr/share/man/man1/
    file_info: { mode: 0644 }
  - src: bin/share/bash-completion/completions/agentuser
    dst: /usr/share/bash-completion/completions/agentuser
    file_info: { mode: 0644 }
  - src: bin/share/fish/vendor_completions.d/agentuser.fish
    dst: /usr/share/fish/vendor_completions.d/agentuser.fish
    file_info: { mode: 0644 }
  - src: bin/share/zsh/site-functions/_agentuser
    dst: /usr/share/zsh/vendor-completions/_agentuser
    packager: deb
    file_info: { mode: 0644 }
  - src: bin/share/zsh/site-functions/_agentuser
    dst: /usr/share/zsh/site-functions/_agentuser
    packager: rpm
    file_info: { mode: 0644 }
  - dst: /usr/share/doc/agentuser # rpm removes only the folders that a package lists
    type: dir
    packager: rpm
    file_info: { mode: 0755 }
  - src: docs/*.md
    dst: /usr/share/doc/agentuser/
    file_info: { mode: 0644 }
  - src: LICENSE
    dst: /usr/share/doc/agentuser/copyright
    file_info: { mode: 0644 }
# Both formats run these. dpkg passes a word, and rpm the number of versions that will be installed afterwards.
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
  postremove: packaging/postrm
