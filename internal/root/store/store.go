// Package store reads and writes what root keeps on disk for the projects.
package store
