name: napari-regionmatch
display_name: Region Match
contributions:
  commands:
    - id: napari-regionmatch.cluster
      title: Cluster images
      python_name: napari_regionmatch.widgets.cluster.panel:ClusterWidget
    - id: napari-regionmatch.match
      title: Match regions
      python_name: napari_regionmatch.widgets.match.panel:MatchWidget
    - id: napari-regionmatch.tree
      title: Segmentation tree
      python_name: napari_regionmatch.widgets.tree.panel:TreeWidget
    - id: napari-regionmatch.sample_images
      title: Open two images of nuclei
      python_name: napari_regionmatch.widgets.samples:images
    - id: napari-regionmatch.sample_masks
      title: Open two images of nuclei with masks
      python_name: napari_regionmatch.widgets.samples:masks
    - id: napari-regionmatch.sample_tissue
      title: Open a growing tissue with masks
      python_name: napari_regionmatch.widgets.samples:tissue
    - id: napari-regionmatch.sample_lists
      title: Open outlines and centres of nuclei
      python_name: napari_regionmatch.widgets.samples:lists
    - id: napari-regionmatch.series
      title: Match a series
      python_name: napari_regionmatch.widgets.series.panel:SeriesWidget
    - id: napari-regionmatch.read
      title: Open a Region Match result
      python_name: napari_regionmatch.widgets.plugins:get_reader
    - id: napari-regionmatch.read_polygons
      title: Open polygons
      python_name: napari_regionmatch.widgets.plugins:get_polygon_reader
    - id: napari-regionmatch.write
      title: Save a Region Match result
      python_name: napari_regionmatch.widgets.plugins:write_result
    - id: napari-regionmatch.write_centres
      title: Save a Region Match result on centres
      python_name: napari_regionmatch.widgets.plugins:write_result
    - id: napari-regionmatch.parts
      title: Learn parts
      python_name: napari_regionmatch.widgets.parts.panel:PartsWidget
    - id: napari-regionmatch.sample_parts
      title: Open larvae with marked organs
      python_name: napari_regionmatch.widgets.parts.panel:sample
    - id: napari-regionmatch.batch
      title: Match a batch
      python_name: napari_regionmatch.widgets.batch.panel:BatchWidget
  readers:
    - command: napari-regionmatch.read
      filename_patterns: ["*.regionmatch"]
    - command: napari-regionmatch.read_polygons
      filename_patterns: ["*.geojson", "*.geojson.gz", "*.roi", "*roiset.zip", "*rois_a.zip", "*rois_b.zip"]
  writers:
    - command: napari-regionmatch.write
      display_name: Region Match result
      layer_types: ["shapes+", "image*", "labels*", "vectors*", "points*", "tracks*", "surface*"]
      filename_extensions: [".regionmatch"]
    - command: napari-regionmatch.write_centres
      display_name: Region Match result
      layer_types: ["points+", "image*", "labels*", "vectors*", "tracks*", "surface*"]
      filename_extensions: [".regionmatch"]
  widgets:
    - command: napari-regionmatch.match
      display_name: Match regions
    - command: napari-regionmatch.tree
      display_name: Segmentation tree
    - command: napari-regionmatch.cluster
      display_name: Cluster images
    - command: napari-regionmatch.series
      display_name: Match a series
    - command: napari-regionmatch.batch
      display_name: Match a batch
    - command: napari-regionmatch.parts
      display_name: Learn parts
  sample_data:
    - command: napari-regionmatch.sample_images
      key: images
      display_name: Nuclei on two days (images)
    - command: napari-regionmatch.sample_masks
      key: masks
      display_name: Nuclei on two days (images and masks)
    - command: napari-regionmatch.sample_lists
      key: lists
      display_name: Nuclei on two days (outlines and centres)
    - command: napari-regionmatch.sample_tissue
      key: tissue
      display_name: Growing tissue on two days (lineage)
    - command: napari-regionmatch.sample_parts
      key: larvae
      display_name: Larvae with marked organs (learn parts)
  menus:
    napari/layers/annotate:
      - command: napari-regionmatch.parts
    napari/layers/classify:
      - command: napari-regionmatch.cluster
    napari/layers/register:
      - command: napari-regionmatch.match
      - command: napari-regionmatch.batch
    napari/layers/track:
      - command: napari-regionmatch.match
      - command: napari-regionmatch.series
    napari/layers/segment:
      - command: napari-regionmatch.tree
