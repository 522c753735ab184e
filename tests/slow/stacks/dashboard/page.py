import duckdb
import pandas
import streamlit

loads = pandas.DataFrame({"board": ["small", "small", "large"], "watts": [3.5, 5, 8]})
loads.to_parquet("loads.parquet", engine="pyarrow")
query = "select board, avg(watts) as watts from 'loads.parquet' group by board order by board"
streamlit.dataframe(duckdb.connect().sql(query).to_arrow_table())
