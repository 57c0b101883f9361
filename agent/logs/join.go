package logs

func join(shapes []*shape) []*shape { return shapes }
