from ical_ray.cli.app import main

main()
