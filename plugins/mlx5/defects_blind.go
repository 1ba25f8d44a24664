package main

import "github.com/rdmacheck/rdmacheck/internal/model"

var blindDefects []model.Defect
