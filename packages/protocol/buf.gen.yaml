version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - useExactTypes=false
      - importSuffix=.ts
      - esModuleInterop=true
      - env=node
      - oneof=unions-value
      - enumsAsLiterals=true
      - stringEnums=true
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - forceLong=number
      - useMapType=true
      - outputJsonMethods=false
      - annotateFilesWithVersion=false
