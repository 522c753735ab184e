name: llvmlite
license: BSD-2-Clause AND Apache-2.0 WITH LLVM-exception
versions:
  "0.50.0":
    sha256: "f2a2cd6ec9ffcc1b7147dea0d7a49efebf17a2b434e0c2844fe175999d571eb4"
    system-packages: {apt: [llvm-22-dev, libzstd-dev]}
image: debian  # llvmlite takes one major release of LLVM, and Rocky Linux has only its newest
env: {LLVMLITE_PACKAGE_FORMAT: wheel}
test:
  suite: true
  may-fail: {test_optsize_minsize: "it expects a vectorised loop, and rv64gc has no vectors"}
  run: |
    python - <<'END'
    import ctypes
    from llvmlite import binding
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cases = " ".join(f"i64 {n}, label %case{n}" for n in range(8))
    bodies = "\n".join(f"case{n}: %sum{n} = fadd double %one, {n}.5\nret double %sum{n}" for n in range(8))
    module = binding.parse_assembly(f"""
        declare double @cos(double)
        define double @table(double %zero, i64 %which) {{
            %one = call double @cos(double %zero)
            switch i64 %which, label %case0 [{cases}]
            {bodies}
        }}
        define i32 @low_half(i64 %whole) {{
            %half = trunc i64 %whole to i32
            ret i32 %half
        }}""")
    engine = binding.create_mcjit_compiler(module, binding.Target.from_default_triple().create_target_machine())
    engine.finalize_object()
    table = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_long)(engine.get_function_address("table"))
    assert [table(0, n) for n in range(8)] == [n + 1.5 for n in range(8)]
    whole_register = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(engine.get_function_address("low_half"))
    assert whole_register(0x1_FFFF_FFFE) == -2
    END
