version: "2"

run:
  tests: true
  build-tags: [wide, pebblegozstd] # the second as in .ci/run, to share what is compiled
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unexported-return
        - name: var-naming
        - name: waitgroup-by-value
  exclusions:
    rules:
      # Narrower than the std-error-handling preset, which also excuses Flush.
      - linters: [errcheck]
        text: Error return value of .(.*\.Close|os\.Remove(All)?|fmt\.Fprint(f|ln)?). is not checked
      - path: _test\.go
        linters: [unparam]
      - path: _test\.go
        linters: [modernize]
        text: stringsbuilder

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
