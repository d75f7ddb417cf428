load_from:
  - python_module:
      module_name: glassmind_platform.orchestration.location
      location_name: glassmind
