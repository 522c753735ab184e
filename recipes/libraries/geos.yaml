name: geos
license: LGPL-2.1-only
source: {debian: geos}
versions:
  "3.13.1": {sha256: "df2c50503295f325e7c8d7b783aca8ba4773919cde984193850cf9e361dfd28c"}
build:
  options: [-DBUILD_GEOSOP=OFF]
